"""What a parked name is parked for."""

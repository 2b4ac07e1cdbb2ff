"""What each page shows. A view takes a query and gives the record that both its page and its JSON are made of."""

"""The deep-web survey's sample designs and estimators."""

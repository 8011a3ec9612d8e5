"""zimt: a tensor graph compiler."""

"""A classifier from a few photos a class: a frozen backbone, and a head chosen on the examples."""

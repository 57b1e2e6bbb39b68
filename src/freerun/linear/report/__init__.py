"""From a minimum to named parameters, their errors, and the reasons to doubt them."""

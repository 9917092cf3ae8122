"""From margins to scores: the fit function of each attack, and the function of each toggle."""

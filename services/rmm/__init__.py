"""Maps by the Random Mapping Method: a linear model on fixed random features of position."""

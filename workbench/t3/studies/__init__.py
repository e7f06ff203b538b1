"""One folder for each kind of cost. Every module or package in one of them is a study."""

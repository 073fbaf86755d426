"""The steps that programs are made of, in a file for each kind. `grammar.py` has the table of them."""

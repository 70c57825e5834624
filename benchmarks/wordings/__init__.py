"""How the wording of a request changes the result. The requests and their answers are model-labelled."""

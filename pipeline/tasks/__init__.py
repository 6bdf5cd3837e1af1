"""What is specific to a kind of prediction. No other package asks which task a run has."""

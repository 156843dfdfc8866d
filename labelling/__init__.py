"""Semi-automatic labelling: train on what people labelled, label the rest, and ask about the doubtful."""

"""What can be built: its description and its picture."""

"""All that knows a file format or a data set."""

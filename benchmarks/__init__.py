"""Speed of hvna beside the field's usual code."""

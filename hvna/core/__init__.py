"""What every step needs: errors, files, params, stored formats and terminal output."""

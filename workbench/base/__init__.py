"""What every layer needs: errors, files, text, validation and progress."""

"""What `audit` finds, and how it says so."""

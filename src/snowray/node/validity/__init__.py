"""The application's function that refuses transactions. It runs in other processes, with a time limit."""

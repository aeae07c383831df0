"""`certify`: a proven bound on forks, and what it costs."""

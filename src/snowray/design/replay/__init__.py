"""`replay`: what a rule makes of recorded polls."""

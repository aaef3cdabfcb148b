"""What AlphaGo, AlphaZero and the commands that use their players share."""

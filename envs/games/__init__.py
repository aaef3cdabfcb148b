"""Two-player board games, compiled. `envs.games.catalogue.make_game` makes one by name."""

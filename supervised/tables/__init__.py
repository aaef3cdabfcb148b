"""Users' tables: reading, typing, describing and writing them."""

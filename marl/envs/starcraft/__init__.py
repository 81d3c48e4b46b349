"""StarCraft II itself, through the upstream `smac` and `smacv2` packages."""

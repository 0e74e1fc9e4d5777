"""Speed beside the peers, and checks that the speed costs no accuracy. Run `make bench`."""

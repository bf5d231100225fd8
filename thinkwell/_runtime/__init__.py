"""Living in a host program: waiting, threads, forks, locks and child programs."""

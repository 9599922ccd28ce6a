"""Who gives what and who gets what. Runs one party of a job, or all of them on this machine."""

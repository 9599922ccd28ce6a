"""Oblivious algorithms on secret tree models. No protocol is in sight here."""

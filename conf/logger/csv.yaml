# CSV logs alone.
mode: disabled

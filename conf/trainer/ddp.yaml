# Every GPU of this machine.
defaults:
  - default
  - _self_

devices: all

# The classes as you named them.
name: as_labelled
positive: null

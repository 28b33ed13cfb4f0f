name: vote
_target_: slicestack.networks.aggregators.Vote

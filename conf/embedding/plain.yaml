# The paper's: the tuned encoder's last features alone.
stages: 1
frozen: false
mirror: false
histograms: false
lesions: false

name: resnet18.tv_in1k  # Any timm model.
pretrained: true
weights: null  # A local file to start from, in place of the download.
checkpoint: null  # A trained encoder, in place of stage 1.

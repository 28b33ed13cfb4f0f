name: resnet50.tv_in1k  # Any timm model.
pretrained: true
drop_stages: null  # Stages to cut off the end; by default one of a ResNet's, else none.
weights: null  # A local file to start from, in place of the download.
checkpoint: null  # A trained encoder, in place of stage 1.

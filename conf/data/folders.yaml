# One folder a class, under root.
kind: folders
root: ${oc.env:SLICESTACK_DATA,null}
default_task: as_labelled
size: 224
depth: 64
window: auto
crop: true
series: ""

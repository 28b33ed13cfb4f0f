accelerator: auto  # auto, cpu or cuda
devices: 1  # On each node; more than one trains with DDP.
precision: auto  # Mixed where the hardware has it natively.
max_epochs: null  # A cap on every stage.
compile: false  # Stage 1 through torch.compile, with CUDA graphs.
store_on_device: false  # Keep stage 1's training slices in GPU memory.

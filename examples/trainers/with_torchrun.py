"""Plain DistributedDataParallel, on one node or several."""

import os
import signal
import threading

import torch
import torch.distributed as dist
import toy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter


def main() -> None:
    options, warned = toy.options(), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: warned.set())
    dist.init_process_group("gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(options.seed)
    model, checkpoint, step = torch.nn.Linear(8, 1), options.out / "last.pt", 0
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    if checkpoint.exists():
        step, weights, moments = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    batches = torch.randint(len(toy.data()), (options.steps, world_size, toy.BATCH))
    loader = DataLoader(
        toy.data(),
        batch_sampler=batches[step:, rank].tolist(),
        num_workers=2,
        worker_init_fn=toy.outlast_the_warning,
    )

    parallel = DistributedDataParallel(model)
    writer = SummaryWriter(options.out / "events") if rank == 0 else None
    for inputs, targets in loader:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(parallel(inputs), targets)
        loss.backward()
        optimizer.step()
        step += 1
        if writer and step % toy.LOG_EVERY == 0:
            writer.add_scalar("loss", loss.item(), step)
        toy.end_step(step, options.pause, is_first_rank=rank == 0)
        # The warning reaches the ranks at different moments, but they must stop at one step.
        dist.all_reduce(must_stop := torch.tensor(int(warned.is_set())))
        if must_stop:
            break

    if writer:
        writer.close()
    if rank == 0:
        torch.save((step, model.state_dict(), optimizer.state_dict()), f"{checkpoint}.new")
        os.replace(f"{checkpoint}.new", checkpoint)
        if step == options.steps:
            toy.report(options.out, model, step, world_size)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

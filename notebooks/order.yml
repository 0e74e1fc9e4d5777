# The runs that `rct plan` puts before all others: for a profile, notebooks and queries on their tables of runs.
gpu:
  - hard_mining: dataset == 'cifar' and epochs in [32, 256]
  - hard_mining: dataset == 'cifar' and epochs == 1024
  - speedrun: entry == 'GPU'
  - final_accuracy: data == 'CIFAR-10' and method == 'trades' and largest and not later
  - total_variance: data == 'CIFAR-10' and schedule == '600 epochs'

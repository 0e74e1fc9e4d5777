format: jb-book
root: book/index
parts:
  - caption: The methods
    chapters:
      - {file: book/walkthrough, title: Start to finish}
      - {file: book/background, title: Attacks and defences}
      - {file: book/annotators, title: Annotators}
      - {file: book/real_images, title: What it looks like}
      - {file: book/toy_boundary, title: Why unlabelled data helps}
  - caption: The reproduction
    chapters:
      - {file: book/claims, title: Every claim}
      - {file: book/protocol, title: How a claim is decided}
      - {file: book/label_accuracy_heatmap, title: "Figure 1: wrong labels"}
      - {file: book/annotator_comparison, title: "Figures 3 and 5: annotators"}
      - {file: book/total_variance, title: "Figure 4: staying apart"}
      - {file: book/label_ladder, title: "Better labels, more robust?"}
      - {file: book/final_accuracy, title: "Figure 6: robust accuracy"}
      - {file: book/hard_mining, title: Hard mining}
      - {file: book/errata, title: Errata and departures}
  - caption: Beyond the papers
    chapters:
      - {file: book/speedrun, title: The speedrun}
      - {file: book/own_images, title: Your own photographs}
      - {file: book/attack_strength, title: "How weak is PGD-5?"}
  - caption: Explorers
    chapters:
      - {file: book/trades_explorer, title: TRADES}
      - {file: book/cotraining_explorer, title: Deep co-training}
      - {file: book/mining_explorer, title: Hard mining}
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/running
      - file: book/manual/own-images
      - file: book/manual/labels
      - file: book/manual/evaluation
      - file: book/manual/clusters
      - file: book/manual/performance
      - file: book/manual/records
      - file: book/manual/api
      - file: book/manual/extending
  - caption: Appendix
    chapters:
      - file: book/glossary
      - file: book/cite
      - file: book/references

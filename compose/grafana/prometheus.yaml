# It scrapes nothing: the Collector sends to it.
storage:
  tsdb:
    out_of_order_time_window: 20y  # or points that are an hour older than any other are refused
    retention:
      time: 20y                    # counted from the points' time, not from their arrival

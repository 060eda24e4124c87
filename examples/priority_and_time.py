"""Priority, delay and expiry decide what comes next.

Prints:
    urgent
    routine
    delayed
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    jobs = names.lookup("examples/jobs")

with factory.connect() as connection:
    session = connection.session()
    session.send(jobs, "delayed", priority=9, delay=2)
    session.send(jobs, "expires before it is due", delay=0.2, ttl=0.1, persistent=False)
    session.send(jobs, "routine")
    session.send(jobs, "urgent", priority=9)
    consumer = session.consumer(jobs)
    for _ in range(3):
        print(consumer.receive(timeout=10).body)

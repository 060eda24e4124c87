"""Ask, and wait for the answer.

Prints:
    HELLO
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    shouting = names.lookup("examples/shouting")


def shout(request: waypost.Message) -> None:
    request.session.reply(request, request.body.upper())


with factory.connect() as connection:
    connection.session().consumer(shouting).listen(shout)
    print(connection.session().request(shouting, "hello", timeout=10).body)

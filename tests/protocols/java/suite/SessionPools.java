package suite;

import static org.junit.Assert.*;

import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import org.junit.Test;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** ConnectionConsumer with a server session pool, as application servers use it. */
public class SessionPools extends Fixture {
    private static final int SESSIONS = 3;

    private final BlockingQueue<ServerSession> idle = new LinkedBlockingQueue<>();

    private ServerSessionPool pool(Connection connection, int mode, SessionAwareMessageListener<Message> handler)
            throws JMSException {
        for (int n = 0; n < SESSIONS; n++) {
            Session session = connection.createSession(mode == TRANSACTED, mode);
            List<Message> taken = new ArrayList<>();
            session.setMessageListener(taken::add);
            idle.add(new ServerSession() {
                public Session getSession() {
                    return session;
                }

                public void start() {
                    new Thread(() -> {
                        session.run();
                        try {
                            while (!taken.isEmpty()) {
                                handler.onMessage(taken.remove(0), session);
                            }
                        } catch (JMSException error) {
                            throw new AssertionError(error);
                        }
                        idle.add(this);
                    }).start();
                }
            });
        }
        return () -> {
            try {
                return idle.take();
            } catch (InterruptedException interrupted) {
                throw new JMSException("interrupted");
            }
        };
    }

    @Test
    public void sessionsShareAQueue() throws Throwable {
        Connection connection = connect();
        List<String> seen = new CopyOnWriteArrayList<>();
        connection.createConnectionConsumer(queue, null, pool(connection, AUTO, (m, session) -> seen.add(text(m))), 2);
        send(queue, numbers(30));
        eventually(() -> assertEquals(List.of(30, SESSIONS), List.of(seen.size(), idle.size())));
        assertEquals(Set.of(numbers(30)), Set.copyOf(seen));
        connection.close();
        expectOnly(queue);
    }

    /** TX-3. The client keeps the message in the session, until the pool next runs that. */
    @Test
    public void aRolledBackMessageComesAgain() throws Throwable {
        Connection connection = connect();
        List<String> seen = new CopyOnWriteArrayList<>();
        connection.createConnectionConsumer(queue, null, pool(connection, TRANSACTED, (m, session) -> {
            String attempt = text(m) + deliveryCount(m);
            if (attempt.equals("a1")) {
                session.rollback();
            } else {
                session.commit();
            }
            seen.add(attempt);
        }), 2);
        send(queue, "a");
        eventually(() -> {
            send(queue, "filler");
            assertTrue(seen.contains("a2"));
        });
        connection.close();
        assertFalse(browse(queue, null).contains("a"));
    }
}

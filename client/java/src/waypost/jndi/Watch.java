package waypost.jndi;

import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Future;
import javax.naming.Binding;
import javax.naming.CommunicationException;
import javax.naming.NameNotFoundException;
import javax.naming.NamingException;
import javax.naming.NotContextException;
import javax.naming.event.*;

/** One listener's registration. It asks the registry again and again, and reports what differs. */
final class Watch implements Runnable {
    final NamingListener listener;
    private final RegistryContext context;
    private final String target;
    private final int scope;
    private Map<String, Object> known;
    private volatile Future<?> polling;

    Watch(RegistryContext context, String target, int scope, NamingListener listener) throws NamingException {
        this.context = context;
        this.target = target;
        this.scope = scope;
        this.listener = listener;
        known = look();
    }

    void polledBy(Future<?> polling) {
        this.polling = polling;
    }

    void cancel() {
        polling.cancel(false);
    }

    @Override
    public void run() {
        try {
            Map<String, Object> before = known, now = known = look();
            for (String name : before.keySet()) {
                if (!now.containsKey(name)) {
                    report(NamingEvent.OBJECT_REMOVED, null, binding(name, before));
                }
            }
            for (String name : now.keySet()) {
                if (!before.containsKey(name)) {
                    report(NamingEvent.OBJECT_ADDED, binding(name, now), null);
                } else if (!now.get(name).equals(before.get(name))) {
                    report(NamingEvent.OBJECT_CHANGED, binding(name, now), binding(name, before));
                }
            }
        } catch (CommunicationException away) {
            // The watch outlasts a restart of the server.
        } catch (NamingException error) {
            context.removeNamingListener(listener); // as JNDI requires after an error
            listener.namingExceptionThrown(new NamingExceptionEvent(context, error));
        }
    }

    /** What each name in the scope holds, as the registry describes it. */
    private Map<String, Object> look() throws NamingException {
        Map<String, Object> found = new TreeMap<>();
        try {
            if (scope != EventContext.ONELEVEL_SCOPE) {
                found.put(target, context.describe(target));
            }
            if (scope != EventContext.OBJECT_SCOPE) {
                addChildren(target, found);
            }
        } catch (NameNotFoundException | NotContextException nothingThere) {
            // It may be bound later.
        }
        return found;
    }

    private void addChildren(String parent, Map<String, Object> found) throws NamingException {
        for (Map.Entry<String, Object> child : context.describeChildren(parent).entrySet()) {
            String name = context.composeName(child.getKey(), parent);
            found.put(name, child.getValue());
            if (scope == EventContext.SUBTREE_SCOPE && RegistryContext.isContext(child.getValue())) {
                try {
                    addChildren(name, found);
                } catch (NameNotFoundException | NotContextException justRemoved) {
                    // The next look will not list it.
                }
            }
        }
    }

    private Binding binding(String name, Map<String, Object> described) throws NamingException {
        return new Binding(name, context.build(described.get(name), name));
    }

    private void report(int type, Binding now, Binding before) {
        Class<?> hears = type == NamingEvent.OBJECT_CHANGED ? ObjectChangeListener.class : NamespaceChangeListener.class;
        if (hears.isInstance(listener) && !polling.isCancelled()) {
            try {
                new NamingEvent(context, type, now, before, null).dispatch(listener);
            } catch (RuntimeException error) { // which would silently end the watch
                Thread.currentThread().getUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), error);
            }
        }
    }
}

package waypost.jndi;

import java.util.ArrayList;
import java.util.Hashtable;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import javax.naming.*;
import javax.naming.event.EventContext;
import javax.naming.event.NamingListener;

/** A context of the registry's name tree. Every call asks the server, so a rebind shows at once. */
final class RegistryContext extends ReadOnlyContext implements EventContext {
    private static final long WATCH_INTERVAL_MS = 1000;

    private final String path;
    private final List<Watch> watches = new ArrayList<>();
    private ScheduledExecutorService watcher; // only while there are watches

    RegistryContext(Hashtable<?, ?> environment, String path) {
        super(environment);
        this.path = path;
    }

    @Override
    public Object lookup(String name) throws NamingException {
        return build(describe(name), name);
    }

    @Override
    public Object lookupLink(String name) throws NamingException {
        return build(get("lookup", name, "?follow=false"), name);
    }

    @Override
    public NamingEnumeration<NameClassPair> list(String name) throws NamingException {
        return children(name, (leaf, found) -> new NameClassPair(leaf, className(found)));
    }

    @Override
    public NamingEnumeration<Binding> listBindings(String name) throws NamingException {
        return children(name, (leaf, found) -> new Binding(leaf, build(found, composeName(leaf, name))));
    }

    @Override
    public String getNameInNamespace() {
        return path;
    }

    @Override
    public void addNamingListener(Name target, int scope, NamingListener listener) throws NamingException {
        addNamingListener(target.toString(), scope, listener);
    }

    @Override
    public void addNamingListener(String target, int scope, NamingListener listener) throws NamingException {
        Watch watch = new Watch(this, target, scope, listener);
        synchronized (watches) {
            if (watches.isEmpty()) {
                watcher = Executors.newSingleThreadScheduledExecutor(work -> {
                    Thread thread = new Thread(work, "waypost-jndi-watcher");
                    thread.setDaemon(true);
                    return thread;
                });
            }
            watches.add(watch);
            watch.polledBy(watcher.scheduleWithFixedDelay(watch, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS, TimeUnit.MILLISECONDS));
        }
    }

    @Override
    public void removeNamingListener(NamingListener listener) {
        endWatches(listener);
    }

    @Override
    public boolean targetMustExist() {
        return false;
    }

    @Override
    public void close() {
        endWatches(null);
    }

    /** Those of one listener, or with null all. */
    private void endWatches(NamingListener listener) {
        synchronized (watches) {
            for (Watch watch : new ArrayList<>(watches)) {
                if (listener == null || watch.listener == listener) {
                    watch.cancel();
                    watches.remove(watch);
                }
            }
            if (watches.isEmpty() && watcher != null) {
                watcher.shutdown();
                watcher = null;
            }
        }
    }

    /** The registry's answer for what a name leads to. */
    Object describe(String name) throws NamingException {
        return get("lookup", name, "");
    }

    /** The same for each direct child of a context, by its escaped name, with links not followed. */
    Map<String, Object> describeChildren(String name) throws NamingException {
        Map<String, Object> children = new LinkedHashMap<>();
        for (Object child : (List<?>) get("names", name, "")) {
            children.put(field(child, "name").replaceAll("[/\\\\]|^['\"]", "\\\\$0"), ((Map<?, ?>) child).get("object"));
        }
        return children;
    }

    static boolean isContext(Object found) {
        return field(found, "type").equals("context");
    }

    Object build(Object found, String name) throws NamingException {
        String type = field(found, "type");
        switch (type) {
            case "context":
                return new RegistryContext(environment, composeName(name, path));
            case "link":
                return new LinkRef(field(found, "target"));
            case "connection_factory":
                return Client.of(environment).factory((Map<?, ?>) found, environment);
            case "queue":
            case "topic":
                return Client.of(environment).destination(type, field(found, "name"));
            default:
                throw new NamingException("The registry holds an unknown type: " + type);
        }
    }

    private String className(Object found) throws NamingException {
        String type = field(found, "type");
        return type.equals("context") ? Context.class.getName()
                : type.equals("link") ? LinkRef.class.getName()
                : Client.of(environment).className(type);
    }

    private Object get(String resource, String name, String query) throws NamingException {
        return new Registry(environment).get(resource, composeName(name, path), query);
    }

    private static String field(Object found, String name) {
        return String.valueOf(((Map<?, ?>) found).get(name));
    }

    private interface Describer<T> {
        T describe(String leaf, Object found) throws NamingException;
    }

    private <T> NamingEnumeration<T> children(String name, Describer<T> describer)
            throws NamingException {
        List<T> children = new ArrayList<>();
        for (Map.Entry<String, Object> child : describeChildren(name).entrySet()) {
            children.add(describer.describe(child.getKey(), child.getValue()));
        }
        Iterator<T> rest = children.iterator();
        return new NamingEnumeration<T>() {
            @Override public boolean hasMore() { return rest.hasNext(); }
            @Override public boolean hasMoreElements() { return rest.hasNext(); }
            @Override public T next() { return rest.next(); }
            @Override public T nextElement() { return rest.next(); }
            @Override public void close() {}
        };
    }
}

package waypost.jndi;

import java.util.ArrayList;
import java.util.Hashtable;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import javax.naming.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** A context of the registry's name tree. Every call asks the server, so a rebind shows at once. */
final class RegistryContext extends ReadOnlyContext {
    private final String path;

    RegistryContext(Hashtable<?, ?> environment, String path) {
        super(environment);
        this.path = path;
    }

    @Override
    public Object lookup(String name) throws NamingException {
        return build(get("lookup", name, ""), whole(name));
    }

    @Override
    public Object lookupLink(String name) throws NamingException {
        return build(get("lookup", name, "?follow=false"), whole(name));
    }

    @Override
    public NamingEnumeration<NameClassPair> list(String name) throws NamingException {
        return children(name, (leaf, found) -> new NameClassPair(leaf, classOf(found).getName()));
    }

    @Override
    public NamingEnumeration<Binding> listBindings(String name) throws NamingException {
        String parent = whole(name);
        return children(name, (leaf, found) -> new Binding(leaf, build(found, composeName(leaf, parent))));
    }

    @Override
    public String getNameInNamespace() {
        return path;
    }

    private String whole(String name) {
        return composeName(name, path);
    }

    private Object get(String resource, String name, String query) throws NamingException {
        return new Registry(environment).get(resource, whole(name), query);
    }

    private static String field(Object found, String name) {
        return String.valueOf(((Map<?, ?>) found).get(name));
    }

    private static Class<?> classOf(Object found) throws NamingException {
        switch (field(found, "type")) {
            case "queue":
                return ActiveMQQueue.class;
            case "topic":
                return ActiveMQTopic.class;
            case "connection_factory":
                return ActiveMQConnectionFactory.class;
            case "context":
                return Context.class;
            case "link":
                return LinkRef.class;
            default:
                throw new NamingException("The registry holds an unknown type: " + field(found, "type"));
        }
    }

    private Object build(Object found, String name) throws NamingException {
        Class<?> type = classOf(found);
        if (type == Context.class) {
            return new RegistryContext(environment, name);
        }
        if (type == LinkRef.class) {
            return new LinkRef(field(found, "target"));
        }
        if (type == ActiveMQConnectionFactory.class) {
            return Administered.factory((Map<?, ?>) found, environment);
        }
        return Administered.destination(field(found, "type"), field(found, "name"));
    }

    private interface Describer<T> {
        T describe(String leaf, Object found) throws NamingException;
    }

    private <T> NamingEnumeration<T> children(String name, Describer<T> describer)
            throws NamingException {
        List<T> children = new ArrayList<>();
        for (Object child : (List<?>) get("names", name, "")) {
            String leaf = field(child, "name").replaceAll("[/\\\\]|^['\"]", "\\\\$0");
            children.add(describer.describe(leaf, ((Map<?, ?>) child).get("object")));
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

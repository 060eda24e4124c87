package waypost.jndi;

import java.util.Hashtable;
import javax.naming.*;

/** The parts of Context that need no server. A Name is read as its text, and writes are refused. */
abstract class ReadOnlyContext implements Context {
    final Hashtable<Object, Object> environment;

    ReadOnlyContext(Hashtable<?, ?> environment) {
        this.environment = new Hashtable<>(environment);
    }

    private static NamingException readOnly() {
        return new OperationNotSupportedException(
                "Names are read-only from Java. Bind them in Waypost's console, command line or REST API.");
    }

    @Override public Object lookup(Name name) throws NamingException { return lookup(name.toString()); }
    @Override public Object lookupLink(Name name) throws NamingException { return lookupLink(name.toString()); }
    @Override public NamingEnumeration<NameClassPair> list(Name name) throws NamingException { return list(name.toString()); }
    @Override public NamingEnumeration<Binding> listBindings(Name name) throws NamingException { return listBindings(name.toString()); }

    @Override public void bind(Name name, Object value) throws NamingException { throw readOnly(); }
    @Override public void bind(String name, Object value) throws NamingException { throw readOnly(); }
    @Override public void rebind(Name name, Object value) throws NamingException { throw readOnly(); }
    @Override public void rebind(String name, Object value) throws NamingException { throw readOnly(); }
    @Override public void unbind(Name name) throws NamingException { throw readOnly(); }
    @Override public void unbind(String name) throws NamingException { throw readOnly(); }
    @Override public void rename(Name from, Name to) throws NamingException { throw readOnly(); }
    @Override public void rename(String from, String to) throws NamingException { throw readOnly(); }
    @Override public Context createSubcontext(Name name) throws NamingException { throw readOnly(); }
    @Override public Context createSubcontext(String name) throws NamingException { throw readOnly(); }
    @Override public void destroySubcontext(Name name) throws NamingException { throw readOnly(); }
    @Override public void destroySubcontext(String name) throws NamingException { throw readOnly(); }

    @Override public NameParser getNameParser(Name name) { return CompositeName::new; }
    @Override public NameParser getNameParser(String name) { return CompositeName::new; }

    @Override
    public Name composeName(Name name, Name prefix) throws NamingException {
        return ((Name) prefix.clone()).addAll(name);
    }

    @Override
    public String composeName(String name, String prefix) {
        return prefix.isEmpty() || name.isEmpty() ? prefix + name : prefix + "/" + name;
    }

    @Override public Object addToEnvironment(String key, Object value) { return environment.put(key, value); }
    @Override public Object removeFromEnvironment(String key) { return environment.remove(key); }
    @Override public Hashtable<?, ?> getEnvironment() { return new Hashtable<>(environment); }
}

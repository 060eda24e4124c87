import java.io.*;
import java.net.Socket;
import java.util.*;

/** STOMP 1.2 on plain sockets, for queues. Each send waits for its receipt, and each message is acknowledged. */
final class StompClient implements Drive.Client {
    private final Drive run;
    private final int port;
    private final String login;
    private final List<Socket> sockets = new ArrayList<>();

    StompClient(Drive run, int port, String user, String password) {
        this.run = run;
        this.port = port;
        login = "login:" + user + "\npasscode:" + password;
    }

    private final class Link {
        private final Socket socket = new Socket("127.0.0.1", port);
        private final InputStream in = new BufferedInputStream(socket.getInputStream());
        private final OutputStream out = new BufferedOutputStream(socket.getOutputStream());
        final Map<String, String> headers = new HashMap<>();

        Link() throws IOException {
            sockets.add(socket);
            socket.setTcpNoDelay(true);
            write("CONNECT\naccept-version:1.2\nhost:localhost\n" + login, new byte[0]);
            read("CONNECTED");
        }

        void write(String head, byte[] body) throws IOException {
            out.write((head + "\n\n").getBytes());
            out.write(body);
            out.write(0);
            out.flush();
        }

        byte[] read(String expected) throws IOException {
            String command, line;
            while ((command = line()).isEmpty()) {}
            for (headers.clear(); !(line = line()).isEmpty(); ) {
                headers.put(line.substring(0, line.indexOf(':')), line.substring(line.indexOf(':') + 1));
            }
            if (!command.equals(expected)) throw new IllegalStateException(command + " " + headers);
            byte[] body = in.readNBytes(Integer.parseInt(headers.getOrDefault("content-length", "0")));
            in.read();
            return body;
        }

        private String line() throws IOException {
            StringBuilder line = new StringBuilder();
            for (int next; (next = in.read()) != '\n'; line.append((char) next)) {
                if (next < 0) throw new EOFException();
            }
            return line.toString();
        }
    }

    // Artemis makes a queue only for the headers that say ANYCAST. The others pass over them.

    @Override
    public void listen(int number) throws IOException {
        Link link = new Link();
        link.write("SUBSCRIBE\nid:1\nack:client-individual\nreceipt:1\nsubscription-type:ANYCAST\n"
                + "consumer-window-size:1048576\ndestination:" + run.name, new byte[0]);
        link.read("RECEIPT");
        new Thread(() -> {
            try {
                while (true) {
                    run.received(number, link.read("MESSAGE"));
                    link.write("ACK\nid:" + link.headers.get("ack"), new byte[0]);
                    run.settled();
                }
            } catch (IOException closed) {
                // The run is over, or will find that a message is missing.
            }
        }).start();
    }

    @Override
    public Drive.Sender sender() throws IOException {
        Link link = new Link();
        return new Drive.Sender() {
            @Override
            public void send(int index, byte[] body) throws IOException {
                link.write("SEND\npersistent:true\ndestination-type:ANYCAST\ndestination:" + run.name
                        + "\nreceipt:" + index + "\ncontent-length:" + body.length, body);
            }

            @Override
            public void confirm() throws IOException {
                link.read("RECEIPT");
            }
        };
    }

    @Override
    public void close() throws IOException {
        for (Socket socket : sockets) socket.close();
    }
}

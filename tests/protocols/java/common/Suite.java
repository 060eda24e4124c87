package suite;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.Result;

/**
 * Runs the named test classes, several tests at a time, and prints a PASS or FAIL line for each.
 * The system properties url, user and password say where the broker is; only picks tests by name.
 */
public final class Suite {
    public static void main(String[] classes) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(6);
        AtomicInteger failures = new AtomicInteger();
        for (String name : classes) {
            Class<?> type = Class.forName("suite." + name);
            for (Description test : Request.aClass(type).getRunner().getDescription().getChildren()) {
                String label = name + "." + test.getMethodName();
                if (label.contains(System.getProperty("only", ""))) {
                    pool.submit(() -> failures.addAndGet(run(type, test.getMethodName(), label)));
                }
            }
        }
        pool.shutdown();
        pool.awaitTermination(10, java.util.concurrent.TimeUnit.MINUTES);
        System.exit(failures.get() == 0 ? 0 : 1);
    }

    private static int run(Class<?> type, String method, String label) {
        Result result = new JUnitCore().run(Request.method(type, method));
        if (result.wasSuccessful()) {
            System.out.println("PASS " + label);
        } else {
            System.out.println("FAIL " + label + ": " + result.getFailures().get(0).getException());
            System.err.println(result.getFailures().get(0).getTrimmedTrace());
        }
        return result.getFailureCount();
    }
}

package io.weirgate.internal;

import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.Predicate;

/**
 * The engine's methods, which {@code lib.rs} implements.
 *
 * <p>Attributes and headers are flat lists: name, value, name, value. A method that asks the store returns an
 * {@code Object} for {@link #await}.
 */
final class Native {
    private static final Predicate<Thread> IS_VIRTUAL = isVirtual();
    private static final Executor WAITERS = Executors.newCachedThreadPool(task -> {
        Thread thread = new Thread(task, "weirgate-wait");
        thread.setDaemon(true);
        return thread;
    });

    static {
        Library.load();
    }

    private Native() {
    }

    static native long open(String options, boolean customAttributes, boolean fromProperties, String policy,
            String defaults);

    static native void close(long engine);

    static native boolean enabled(long engine);

    static native Needs needs(long engine);

    static native void refuseOpenProxy(long engine, String setting);

    static native String metrics(long engine);

    /** Returns null, and charges nothing, if a reload has changed the needs since {@code version}. */
    static native Object admit(long engine, int version, String method, String target, String peer, String[] headers,
            String[] attributes, byte[] earlier);

    static native Object check(long engine, String[] attributes, boolean charge);

    static native Object settle(long engine, String ticket, String settlement);

    static native Object renew(long engine, String ticket);

    private static native Object waitFor(long pending);

    static native DecisionDetails details(byte[] encoded);

    static native void finish(long hold, int status, long requestBytes, long responseBytes);

    static native void forgetMemory();

    /** Returns a result that is ready. A {@code Long} is the handle of one that a remote store has yet to give. */
    static Object await(Object result) {
        if (!(result instanceof Long pending)) {
            return result;
        } else if (!IS_VIRTUAL.test(Thread.currentThread())) {
            return waitFor(pending);
        }
        // A virtual thread that blocked in native code would take one of the few carrier threads with it.
        try {
            return CompletableFuture.supplyAsync(() -> waitFor(pending), WAITERS).join();
        } catch (CompletionException wrapped) {
            throw wrapped.getCause() instanceof RuntimeException cause ? cause : wrapped;
        }
    }

    @SuppressWarnings("unchecked")
    private static Predicate<Thread> isVirtual() {
        try {
            MethodType type = MethodType.methodType(boolean.class);
            var method = MethodHandles.publicLookup().findVirtual(Thread.class, "isVirtual", type);
            return MethodHandleProxies.asInterfaceInstance(Predicate.class, method);
        } catch (ReflectiveOperationException beforeJava21) {
            return thread -> false;
        }
    }
}

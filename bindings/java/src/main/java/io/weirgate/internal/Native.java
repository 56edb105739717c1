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
 * <p>A method that asks the store returns an {@code Object} for {@link #await}. A decision is the array of a
 * {@link RawDecision}.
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

    static native long open(String options, Setup setup, boolean testRun);

    static native void start(long engine);

    static native void retire(long engine);

    static native void close(long engine);

    static native boolean enabled(long engine);

    static native Needs needs(long engine);

    static native void refuseOpenProxy(long engine, String setting);

    static native String metrics(long engine);

    /**
     * Returns null, and charges nothing, if a reload has changed the needs since {@code version}.
     *
     * @param request {@link RequestHead#texts}, of which {@code headerTexts} are the names and values of headers
     */
    static native Object admit(long engine, int version, byte[] request, int headerTexts, byte[] earlier,
            boolean provisional);

    /** The {@link Texts} are the names and values of attributes, or else one bare value. */
    static native Object check(long engine, byte[] texts, boolean charge);

    static native Refusal refusal(long engine, byte[] encoded, String accept, String origin);

    static native Object settle(long engine, String ticket, String settlement);

    static native Object renew(long engine, String ticket);

    private static native Object waitFor(long pending);

    static native DecisionDetails details(byte[] encoded);

    static native void finish(long hold, int status, long requestBytes, long responseBytes, boolean mayClear);

    static native void cancel(long hold);

    static native void forgetMemory();

    static native void advanceClock(long millis);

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

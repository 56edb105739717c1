package io.weirgate.internal;

import io.weirgate.WeirgateException;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.Predicate;

/** The one call into the engine. Operations are as in {@code operation.rs}, and answers as in {@code answer.rs}. */
final class Native {
    static final int OPEN = 0;
    static final int CLOSE = 1;
    static final int WAIT = 2;
    static final int FINISH = 3;
    static final int STACK_HEADERS = 4;
    static final int FORGET_MEMORY = 5;
    static final int ADMIT = 6;
    static final int CHECK = 7;
    static final int PEEK = 8;
    static final int SETTLE = 9;
    static final int RENEW = 10;
    static final int NEEDS = 11;
    static final int REFUSE_OPEN_PROXY = 12;
    static final int METRICS = 13;

    /** Room for a usual question and its answer. Either may be longer. */
    static final int SHORT = 160;
    static final int WITH_HEADERS = 640;

    private static final int DONE = 0;
    private static final int STALE = 1;
    private static final int LATER = 2;
    private static final int BAD_ARGUMENT = 3;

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

    static native byte[] call(byte[] message, int length, int capacity);

    /** Returns the answer, or null if the question was written for a policy that has since been reloaded. */
    static Message ask(Message question) {
        Message answer = question;
        int kind = answer.send();
        if (kind == LATER) {
            answer = new Message(WAIT, WITH_HEADERS).number(answer.number());
            kind = waitForStore(answer);
        }
        return switch (kind) {
            case DONE -> answer;
            case STALE -> null;
            case BAD_ARGUMENT -> throw new IllegalArgumentException(answer.text());
            default -> throw new WeirgateException(answer.text());
        };
    }

    /** A virtual thread that blocked in native code would take one of the few carrier threads with it. */
    private static int waitForStore(Message wait) {
        boolean virtual = IS_VIRTUAL.test(Thread.currentThread());
        return virtual ? CompletableFuture.supplyAsync(wait::send, WAITERS).join() : wait.send();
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

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Arrays;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.tools.AclCommand;
import org.apache.kafka.tools.TopicCommand;

/** Runs what kafka-topics.sh and kafka-acls.sh run, all in one JVM. A line is a command, with tabs between words. */
public class KafkaTools {
    public static void main(String[] ignored) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        // A tool that succeeds must not end the JVM.
        Exit.setExitProcedure((code, message) -> {
            if (code != 0) Runtime.getRuntime().halt(code);
        });
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split("\t");
            String[] arguments = Arrays.copyOfRange(words, 1, words.length);
            if (words[0].equals("kafka-topics.sh")) TopicCommand.main(arguments);
            else AclCommand.main(arguments);
            answers.println("done");
            answers.flush();
        }
    }
}
